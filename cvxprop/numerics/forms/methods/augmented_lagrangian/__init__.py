"""The augmented Lagrangian method, for a large Form whose large terms are smooth.

In each of its `rounds`, the terms, the constraints and the box are replaced by their Moreau
`envelopes`, a `descent` nearly minimises the sum, and the envelopes' gradients become the next
duals. The `preconditioner` is a Laplacian, so one step carries information across the whole graph.
"""
