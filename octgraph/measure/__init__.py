"""What clinics and trials measure, and how far two findings lie apart."""
