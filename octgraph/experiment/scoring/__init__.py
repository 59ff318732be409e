"""From runs to numbers: errors by scan and subject, and their statistics."""
