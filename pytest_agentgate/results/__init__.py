"""What the decision keeps of each case, and the rates and means over cases."""
