"""File readers, the fleet simulator and the paced producer. No torch."""
