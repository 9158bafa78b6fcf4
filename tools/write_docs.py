"""python -m tools.write_docs: write docs/causes.md from the causes' own files."""

from tools.stacks import CHECKOUT
from tpu_magic.causes import catalogue
from tpu_magic.views import manual

if __name__ == "__main__":
    (CHECKOUT / "docs" / "causes.md").write_text(manual.book(catalogue().values()), "utf-8")
