"""``python -m gpuclf``."""

from gpuclf.cli import app

if __name__ == "__main__":
    app(prog_name="gpuclf")
