"""The 17 screening inputs and the clinical scores computed from them."""
