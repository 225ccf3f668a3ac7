"""Stand-ins for the GPU drivers, which record their calls and run no kernel.

machine.py starts a process that has them, and driver.py and arrays.py are for use inside it.
"""
