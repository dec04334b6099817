"""The side products that need libraries of their own. The core imports none of them."""
