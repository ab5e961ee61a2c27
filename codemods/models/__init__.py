"""What JAX and the libraries round it do with the functions and objects that they are given."""

from jaxfix.codemods.analysis.model import Models
from jaxfix.codemods.models.equinox import Equinox
from jaxfix.codemods.models.haiku import Haiku
from jaxfix.codemods.models.jax import Jax
from jaxfix.codemods.models.linen import Linen
from jaxfix.codemods.models.nnx import Nnx
from jaxfix.codemods.models.optax import Optax
from jaxfix.codemods.models.orbax import Orbax
from jaxfix.codemods.models.pytest import Pytest
from jaxfix.codemods.models.python import Python

MODELS = Models([Python(), Jax(), Linen(), Nnx(), Optax(), Haiku(), Equinox(), Orbax(), Pytest()])
