"""``python -m gfxflow``."""

from gfxflow.cli.main import run

if __name__ == "__main__":
    run()
