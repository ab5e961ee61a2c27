# Both run as one process: a fix may span several of the files, and jaxfix has its own workers.
- id: jaxfix
  name: jaxfix
  description: Rewrite code that JAX will reject.
  entry: jaxfix
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true
- id: jaxfix-check
  name: jaxfix --check
  description: Report code that JAX will reject, without changing it.
  entry: jaxfix --check
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true
