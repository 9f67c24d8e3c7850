"""Each command about vocabulary has its report here."""
