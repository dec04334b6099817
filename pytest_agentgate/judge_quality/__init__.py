"""How far a judge can be trusted: labels, figures and qualification."""
