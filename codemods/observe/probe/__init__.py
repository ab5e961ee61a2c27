"""The probe: it runs inside the user's Python and writes what it sees as lines of JSON.

jaxfix copies this folder for each run and never imports it. So it must run on Python 3.9, with only the
standard library, and import its own files relatively. It reaches JAX only once the program has imported it.
"""
