"""``python -m gpuclf``."""

from gpuclf.cli import main

if __name__ == "__main__":
    main()
