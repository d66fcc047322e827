# Deployments for a work pool: `prefect deploy --all`. docs/operating.md has the steps.
# The worker needs burdencast installed, and BURDENCAST_HOME set to an absolute path.
name: burdencast

# The flows are imported from the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: compare-models
    entrypoint: burdencast.flows.study.study
    work_pool: &pool
      name: burdencast
      # Prefect reads these before it imports the flow, which would otherwise set them.
      job_variables:
        env: {DO_NOT_TRACK: "1", PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"}

  - name: new-releases
    entrypoint: burdencast.flows.retrain.retrain
    work_pool: *pool
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC

  - name: patient-model
    entrypoint: burdencast.flows.progression.progression
    work_pool: *pool
