"""What the array API lacks or does slowly.

Each op has a portable version in pure array API, which is its specification, and may have a kernel or a
native routine that it takes when ``xp.compiled``.
"""
