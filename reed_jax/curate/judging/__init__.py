"""ReED as the learner of a certificate."""
