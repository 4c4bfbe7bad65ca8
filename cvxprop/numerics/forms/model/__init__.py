"""Form, Term and Affine: data, and no algorithm."""
