"""The viewer is the screen of `tokcheck view`. Text reaches Textual only as styled lines, never as markup."""
