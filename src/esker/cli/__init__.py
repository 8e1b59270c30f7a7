"""The command line, and the only code that prints.

Each module of commands calls the module of the same name in `api`. `program` is the entry point, and the modules that
start with an underscore are shared machinery.
"""
