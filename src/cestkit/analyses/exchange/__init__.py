"""The analyses that give exchange rates and concentrations."""
