"""The environment variables through which ivecta's processes inform one another."""

# The arguments of `ivecta run` as a JSON list, for the run's record.
COMMAND_VARIABLE = "IVECTA_ARGUMENTS"
# The path of the job server's socket, while a run has one.
JOB_SERVER_VARIABLE = "IVECTA_JOB_SERVER"
