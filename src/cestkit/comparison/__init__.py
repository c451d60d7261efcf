"""From a cohort's folder to a comparison of its groups or visits."""
