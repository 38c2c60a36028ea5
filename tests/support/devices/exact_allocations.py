"""A pytest plugin for memory checkers. The pools round sizes up, which would hide an overrun."""

from tack.backends.gpu import pool

pool._size_class = lambda nbytes: pool._rounded_up(nbytes, pool._WORD)
