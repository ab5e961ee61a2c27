"""Pieces of regular expressions over Python source, as bytes. They need `re.DOTALL`."""

STRING = (
    rb'"""(?:[^"\\]++|\\.|"(?!""))*+"""|'
    rb"'''(?:[^'\\]++|\\.|'(?!''))*+'''|"
    rb'"(?!"")(?:[^"\\\r\n]++|\\\r\n|\\.)*+"|'
    rb"'(?!'')(?:[^'\\\r\n]++|\\\r\n|\\.)*+'"
)

# A notebook's cell opens with this comment. The noncharacter keeps it apart from anything a person typed.
CELL_MARK = "#\ufdd0".encode()
