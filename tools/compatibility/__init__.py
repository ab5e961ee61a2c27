"""Makes the table of which releases of the libraries round JAX run on which JAX."""
