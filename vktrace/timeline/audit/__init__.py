"""Works out, from what commands touched, which barriers and which results are needed."""
