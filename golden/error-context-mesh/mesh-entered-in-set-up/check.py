import unittest

import losses_test

result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromModule(losses_test))
assert result.wasSuccessful() and result.testsRun == 4
