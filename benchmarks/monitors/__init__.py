"""How well monitors and control protocols do, and what guards cost."""
