"""These clauses say what follows from a trainer's setting that tokcheck does not model."""

OTHER_TOKENS = "the job's tokenizer differs from the one used here"
OTHER_TEXT = "the job renders different text from what is counted here"
REMOTE_CODE = "the job may run the model's own code, which tokcheck runs only with --trust-remote-code"
FIXED_STEPS = "the job runs for that many steps, but the cost shown is for whole epochs"
FEWER_ROWS = "the job may use different or fewer rows, but tokcheck checks and prices them all"
HELD_OUT = "the job holds out random rows; tokcheck prices them too, and does not check for leakage into them"
NOT_A_KEY = "the config may be for another version or script"
# With these, each row that is trained on still has the ids and loss that were checked, so they are notes.
HARMLESS = (REMOTE_CODE, FIXED_STEPS, FEWER_ROWS, HELD_OUT, NOT_A_KEY)
NOT_PREPARED = "the job asks for different text or loss from what `prepare` writes"
