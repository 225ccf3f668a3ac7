"""Building libraries: what CMake asks of Python (steps), and the way to drive CMake (project).

Everything that CMake runs needs the standard library and binutils alone.
"""
