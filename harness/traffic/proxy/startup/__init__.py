"""The folder that a Python program behind the proxy gets on its path.

The program's environment may lack harness and have an older Python. So the code here uses the standard library alone,
as Python 3.9 has it.
"""
