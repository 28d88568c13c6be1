"""File readers, the fleet simulator and the paced producer. No torch.

Imports run one way: the modules here and `transit/`, then `formats/`, then `tables/`, then `reading/`.
"""
