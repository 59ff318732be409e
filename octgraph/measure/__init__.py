"""What clinics and trials measure, from surfaces."""
