"""Scripts that set up, demonstrate and test the project. Not part of the wheel."""
