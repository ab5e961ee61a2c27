import numpy as np
from agent import actor, learner

values = np.arange(8, dtype=np.float32)
print(actor.priorities(values), learner.targets(values))
