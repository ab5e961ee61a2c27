"""The four faults. Each package holds only what is particular to its JAX error."""
