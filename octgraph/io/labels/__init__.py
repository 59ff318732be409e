"""What graders and other tools marked on scans."""
