"""Exchange rates and concentrations: by the Bloch-McConnell equations, by QUESP, and for xenon."""
