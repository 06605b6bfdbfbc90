shared: &shared
  temperature: 0.6
  extra_body:
    chat_template_kwargs:
      enable_thinking: false

model_list:
  - model_name: qwen
    litellm_params:
      <<: *shared
      model: hosted_vllm/Qwen/Qwen3-32B
      api_base: https://gpu-a.example.com/v1
      api_key: os.environ/GPU_A_KEY
      weight: 2
      max_parallel_requests: 32
    model_info:
      input_cost_per_token: 0.0000001
      output_cost_per_token: 3.0e-7
  - model_name: qwen
    litellm_params:
      <<: *shared
      model: openai/Qwen/Qwen3-32B
      api_base: https://gpu-b.example.com/v1/
      api_key: sk-written-in-the-file
      weight: 1
      top_p: 0.9
  - model_name: llama3.2
    litellm_params:
      model: ollama_chat/llama3.2
      api_base: http://127.0.0.1:11434
      rpm: 60
  - model_name: cloud
    litellm_params:
      model: gpt-4o-mini
      timeout: 120
  - model_name: sonnet
    litellm_params:
      model: bedrock/anthropic.claude-sonnet
      aws_secret_access_key: written-in-the-file

router_settings:
  routing_strategy: least-busy
  model_group_alias:
    default: qwen
  fallbacks:
    - qwen: [cloud, sonnet]

litellm_settings:
  drop_params: true

general_settings:
  master_key: sk-master-written-in-the-file
