"""Pieces of regular expressions over Python source, as bytes. They need `re.DOTALL`."""

STRING = (
    rb'"""(?:[^"\\]++|\\.|"(?!""))*+"""|'
    rb"'''(?:[^'\\]++|\\.|'(?!''))*+'''|"
    rb'"(?!"")(?:[^"\\\r\n]++|\\\r\n|\\.)*+"|'
    rb"'(?!'')(?:[^'\\\r\n]++|\\\r\n|\\.)*+'"
)
