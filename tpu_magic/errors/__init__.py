"""Capture: exceptions, logs and saved notebooks become `Failure` records."""
