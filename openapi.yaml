openapi: 3.1.0
info:
  title: decision-router
  description: Register agents, and have a decision model send each request to those best suited to it. Later releases may add reply fields and enum values, so clients should allow for both.
  license:
    name: Apache-2.0
    identifier: Apache-2.0
  version: 0.1.0
servers:
- url: /
paths:
  /route:
    post:
      tags:
      - Routing
      summary: Route a request
      description: |-
        Asks the decision model which agents should get the input, calls them, and returns their
        outputs. With `stream`, the reply is server-sent events: `decision`, with the
        `tool_execution_mode`; `delta` (`agent`, `text`) as text arrives; `result` for each agent, with its
        `output`; and finally `done`, which holds the whole reply, or `error`, which holds the problem.
        If the agents decline, or `fallback_on_unavailable` replaces them, another `decision` follows.

        Needs a route key or an admin key.
      operationId: route
      parameters:
      - name: Idempotency-Key
        in: header
        description: |-
          Makes the request act only once. It continues if the client leaves, and for 24 hours a
          repeat with the same key gets the same reply.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RouteRequest'
        required: true
      responses:
        '200':
          description: The decision and the outputs
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Outcome'
              example:
                id: 019b5a6e-7c1d-7f3a-9c55-0e6f3b1c2d4e
                status: ok
                output:
                  refund: R-17
                decision:
                  mode: choice
                  reason: model
                  model: local
                  cached: false
                  duration_ms: 5.2
                  selected:
                  - billing
                  probabilities:
                    billing: 0.97
                    support: 0.03
                tool_execution_mode: PARALLEL
                results:
                - agent: billing
                  status: ok
                  started_ms: 5.3
                  duration_ms: 80.1
            text/event-stream:
              schema:
                $ref: '#/components/schemas/ServerSentEvent'
        '400':
          description: '`malformed_json` or `invalid_idempotency_key`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`no_agents`: there is no candidate, and no fallback agent'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: '`too_large`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`, or `idempotency_key_reused`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '424':
          description: '`outcome_unknown`: the first request with this Idempotency-Key left no reply'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '502':
          description: '`decision_failed`, or `agents_failed` with `decision` and `results`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '504':
          description: '`decision_timeout`, or `agents_failed` when every call timed out'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '508':
          description: '`routing_loop`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /conversations/{id}:
    get:
      tags:
      - Routing
      summary: Read a conversation
      description: |-
        A conversation belongs to the name of the key that created it.

        Needs a route key or an admin key.
      operationId: read_conversation
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
        example: chat-17
      responses:
        '200':
          description: The conversation
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Conversation'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - Routing
      summary: Delete a conversation
      description: |-
        This also erases its stored runs, decisions and labels, even if the conversation has expired.

        Needs a route key or an admin key.
      operationId: delete_conversation
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
        example: chat-17
      responses:
        '204':
          description: The conversation was deleted
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /decisions:
    get:
      tags:
      - Routing
      summary: List the latest decisions
      description: |-
        This includes the requests that failed and those whose client disconnected. Each replica keeps
        its own last 1,000 in memory, unless `decisions.persist` keeps those of all replicas in the store.

        Needs an admin key.
      operationId: list_decisions
      parameters:
      - name: limit
        in: query
        description: The maximum number of decisions to list.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      - name: agent
        in: query
        description: Lists only the decisions that selected this agent.
        required: false
        schema:
          type: string
      - name: agent_contains
        in: query
        description: Lists only the decisions that selected an agent whose name contains this, in any letter case.
        required: false
        schema:
          type: string
      - name: fallback
        in: query
        description: Lists only the decisions that went to the fallback agent, or only those that did not.
        required: false
        schema:
          type: boolean
      - name: no_match
        in: query
        description: Lists only the decisions in which the model selected no agent, or only the others.
        required: false
        schema:
          type: boolean
      - name: declined
        in: query
        description: Lists only the decisions in which an agent declined, or only the others.
        required: false
        schema:
          type: boolean
      - name: below
        in: query
        description: Lists only the decisions whose `probability` is below this.
        required: false
        schema:
          type: number
          format: double
          maximum: 1
          minimum: 0
      - name: key
        in: query
        description: Lists only the decisions for the key of this name.
        required: false
        schema:
          type: string
      - name: router
        in: query
        description: Lists only the decisions of this named router.
        required: false
        schema:
          type: string
      - name: conversation_id
        in: query
        description: Lists only the decisions of this conversation.
        required: false
        schema:
          type: string
      - name: request_id
        in: query
        description: Lists only the decisions whose reply had this `x-request-id`.
        required: false
        schema:
          type: string
      - name: since_ms
        in: query
        description: Lists only the decisions from this time on, in milliseconds since 1970.
        required: false
        schema:
          type: integer
          format: int64
      - name: until_ms
        in: query
        description: Lists only the decisions before this time, in milliseconds since 1970.
        required: false
        schema:
          type: integer
          format: int64
      - name: cursor
        in: query
        description: The `next_cursor` of the previous page.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The decisions that match every filter
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Decisions'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /decisions/export:
    get:
      tags:
      - Routing
      summary: Export one router's decisions as cases
      description: |-
        A case expects the feedback that holds for it, or else the model's choice. Without `router`, it is the
        default router. The reply is not paged; `limit` is how many are read at a time.

        Needs an admin key.
      operationId: export_decisions
      parameters:
      - name: limit
        in: query
        description: The maximum number of decisions to list.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      - name: agent
        in: query
        description: Lists only the decisions that selected this agent.
        required: false
        schema:
          type: string
      - name: agent_contains
        in: query
        description: Lists only the decisions that selected an agent whose name contains this, in any letter case.
        required: false
        schema:
          type: string
      - name: fallback
        in: query
        description: Lists only the decisions that went to the fallback agent, or only those that did not.
        required: false
        schema:
          type: boolean
      - name: no_match
        in: query
        description: Lists only the decisions in which the model selected no agent, or only the others.
        required: false
        schema:
          type: boolean
      - name: declined
        in: query
        description: Lists only the decisions in which an agent declined, or only the others.
        required: false
        schema:
          type: boolean
      - name: below
        in: query
        description: Lists only the decisions whose `probability` is below this.
        required: false
        schema:
          type: number
          format: double
          maximum: 1
          minimum: 0
      - name: key
        in: query
        description: Lists only the decisions for the key of this name.
        required: false
        schema:
          type: string
      - name: router
        in: query
        description: Lists only the decisions of this named router.
        required: false
        schema:
          type: string
      - name: conversation_id
        in: query
        description: Lists only the decisions of this conversation.
        required: false
        schema:
          type: string
      - name: request_id
        in: query
        description: Lists only the decisions whose reply had this `x-request-id`.
        required: false
        schema:
          type: string
      - name: since_ms
        in: query
        description: Lists only the decisions from this time on, in milliseconds since 1970.
        required: false
        schema:
          type: integer
          format: int64
      - name: until_ms
        in: query
        description: Lists only the decisions before this time, in milliseconds since 1970.
        required: false
        schema:
          type: integer
          format: int64
      - name: cursor
        in: query
        description: The `next_cursor` of the previous page.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The cases
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Export'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /decisions/{id}:
    get:
      tags:
      - Routing
      summary: Read a decision
      description: Needs an admin key.
      operationId: read_decision
      parameters:
      - name: id
        in: path
        description: The `id` of the reply to the request
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The decision
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LoggedDecision'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /feedback:
    get:
      tags:
      - Learning
      summary: List the labels
      description: Needs an admin key.
      operationId: list_labels
      parameters:
      - name: limit
        in: query
        description: The maximum number of labels on a page.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the previous page.
        required: false
        schema:
          type: string
      - name: source
        in: query
        description: Lists only the labels from this source.
        required: false
        schema:
          type: string
          description: 'Where a label comes from: `feedback`, or the answer of the `model` that the local one learns from.'
          enum:
          - feedback
          - model
      - name: router
        in: query
        description: Lists only the labels of this named router.
        required: false
        schema:
          type: string
      - name: default_router
        in: query
        description: If true, and `router` is not given, lists only the labels of the default router.
        required: false
        schema:
          type: boolean
      - name: agent
        in: query
        description: Lists only the labels that name this agent.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: One page of labels
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LabelPage'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`: `agent` names no agent'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - Learning
      summary: Say which agents should get an input
      description: |-
        From then on, the same input with no history goes to those agents with any model, and similar
        inputs move towards them. The label replaces any earlier one for the same input, router and key tags.

        Needs an admin key.
      operationId: add_feedback
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewFeedback'
        required: true
      responses:
        '201':
          description: The label
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SavedFeedback'
        '400':
          description: '`malformed_json`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`: no decision has this id'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: `limits.max_feedback` is reached'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: '`too_large`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - Learning
      summary: Delete all learned labels
      description: |-
        This applies to every router, and agreement is then measured afresh. Feedback stays.

        Needs an admin key without tags.
      operationId: delete_learned_labels
      parameters:
      - name: source
        in: query
        description: Must be `model`.
        required: true
        schema:
          type: string
          pattern: ^model$
        example: model
      responses:
        '204':
          description: The labels were deleted
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /feedback/export:
    get:
      tags:
      - Learning
      summary: Export one router's labels as cases
      description: |-
        Without `router`, it is the default router. The reply is not paged; `limit` is how many are read at a time.

        Needs an admin key.
      operationId: export_labels
      parameters:
      - name: limit
        in: query
        description: The maximum number of labels on a page.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the previous page.
        required: false
        schema:
          type: string
      - name: source
        in: query
        description: Lists only the labels from this source.
        required: false
        schema:
          type: string
          description: 'Where a label comes from: `feedback`, or the answer of the `model` that the local one learns from.'
          enum:
          - feedback
          - model
      - name: router
        in: query
        description: Lists only the labels of this named router.
        required: false
        schema:
          type: string
      - name: default_router
        in: query
        description: If true, and `router` is not given, lists only the labels of the default router.
        required: false
        schema:
          type: boolean
      - name: agent
        in: query
        description: Lists only the labels that name this agent.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The cases
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Export'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /feedback/{id}:
    delete:
      tags:
      - Learning
      summary: Delete a label
      description: Needs an admin key.
      operationId: delete_label
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: The label was deleted
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /learning:
    get:
      tags:
      - Learning
      summary: Read the state of learning
      description: Needs an admin key.
      operationId: read_learning
      responses:
        '200':
          description: The labels and the agreement of each router
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LearningReport'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /agents:
    get:
      tags:
      - Agents
      summary: List the agents
      description: |-
        The agents of the config file come first, followed by the others in the order of registration.

        Needs an admin key.
      operationId: list_agents
      parameters:
      - name: limit
        in: query
        description: The maximum number of agents on a page.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the previous page.
        required: false
        schema:
          type: string
      - name: tag
        in: query
        description: Lists only the agents with this tag.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: A page of agents
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/AgentPage'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - Agents
      summary: Register agents
      description: |-
        An array is stored atomically. For `a2a` and `mcp`, fields that are left out are discovered from
        the agent itself.

        Needs an admin key.
      operationId: create_agents
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewAgents'
            example:
              name: billing
              url: http://127.0.0.1:9001/
              description: Invoices, refunds and payments
        required: true
      responses:
        '201':
          description: The stored agents
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CreatedAgents'
        '400':
          description: '`malformed_json`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: a name is taken'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: '`too_large`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    patch:
      tags:
      - Agents
      summary: Import agents
      description: |-
        Adds, replaces and removes agents in one write, or changes nothing. Agents of the config file are left as they
        are. The body may have `limits.max_import_bytes`.

        Needs an admin key.
      operationId: import_agents
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ImportRequest'
        required: true
      responses:
        '200':
          description: What was done with each agent
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ImportReport'
        '400':
          description: '`malformed_json`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`: `remove` names no agent'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: `remove` names an agent of the config file'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: '`too_large`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /agents/{name}:
    get:
      tags:
      - Agents
      summary: Read an agent
      description: Needs an admin key.
      operationId: read_agent
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
        example: billing
      responses:
        '200':
          description: The agent
          headers:
            ETag:
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Agent'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    put:
      tags:
      - Agents
      summary: Create or replace an agent
      description: Needs an admin key.
      operationId: put_agent
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
        example: billing
      - name: If-Match
        in: header
        required: false
        schema:
          type:
          - string
          - 'null'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/AgentFields'
        required: true
      responses:
        '200':
          description: The agent was replaced
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Agent'
        '201':
          description: The agent was created
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Agent'
        '400':
          description: '`malformed_json`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: the agent comes from the config file, or needs a newer release'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '412':
          description: '`precondition_failed`: the agent has changed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: '`too_large`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - Agents
      summary: Delete an agent
      description: Needs an admin key.
      operationId: delete_agent
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
        example: billing
      - name: If-Match
        in: header
        required: false
        schema:
          type:
          - string
          - 'null'
      responses:
        '204':
          description: The agent was deleted
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: the agent comes from the config file, or needs a newer release'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '412':
          description: '`precondition_failed`: the agent has changed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    patch:
      tags:
      - Agents
      summary: Change an agent
      description: |-
        The body is a JSON merge patch: its fields replace the agent's, and null resets a field.

        Needs an admin key.
      operationId: patch_agent
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
        example: billing
      - name: If-Match
        in: header
        required: false
        schema:
          type:
          - string
          - 'null'
      requestBody:
        content:
          application/json:
            schema:
              type: object
            example:
              enabled: false
        required: true
      responses:
        '200':
          description: The updated agent
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Agent'
        '400':
          description: '`malformed_json`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: the agent comes from the config file, or needs a newer release'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '412':
          description: '`precondition_failed`: the agent has changed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: '`too_large`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /agents/{name}/examples:
    post:
      tags:
      - Agents
      summary: Add examples to an agent
      description: |-
        They take effect with the next decision.

        Needs an admin key.
      operationId: add_examples
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
        example: billing
      - name: If-Match
        in: header
        required: false
        schema:
          type:
          - string
          - 'null'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewExamples'
        required: true
      responses:
        '200':
          description: The updated agent
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Agent'
        '400':
          description: '`malformed_json`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: '`not_found`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: the agent comes from the config file, or needs a newer release'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '412':
          description: '`precondition_failed`: the agent has changed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: '`too_large`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /overlaps:
    get:
      tags:
      - Agents
      summary: List the agents that overlap
      description: |-
        Lists the pairs of enabled agents that would take each other's traffic, according to the local encoder.

        Needs an admin key.
      operationId: list_overlaps
      parameters:
      - name: limit
        in: query
        description: The maximum number of pairs to list.
        required: false
        schema:
          type: integer
          default: 100
          maximum: 1000
          minimum: 1
      responses:
        '200':
          description: The pairs, with the examples that overlap
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Overlaps'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: this server has only remote models'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /key:
    get:
      tags:
      - Operating
      summary: Read the caller's own key
      description: Needs a route key or an admin key.
      operationId: read_key
      responses:
        '200':
          description: The key's name, role and tags
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Key'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /erase:
    post:
      tags:
      - Operating
      summary: Erase a user's data
      description: |-
        Deletes every conversation, stored run, decision and label that came from requests with this
        `context.user`, whichever key made them.

        Needs an admin key without tags.
      operationId: erase_user
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/EraseRequest'
        required: true
      responses:
        '200':
          description: How many were deleted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Erased'
        '400':
          description: '`malformed_json`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: '`too_large`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /config/reload:
    post:
      tags:
      - Operating
      summary: Read the config file again
      description: |-
        SIGHUP does the same. Only the replica that gets this request reloads. Requests in flight finish
        under the old settings.

        Needs an admin key without tags.
      operationId: reload_config
      responses:
        '200':
          description: The next request has the new settings
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ConfigChanges'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: '`conflict`: the server has no config file'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: '`invalid_request`: the file cannot be used, and nothing has changed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /healthz:
    get:
      tags:
      - Operating
      summary: Check that the process is alive
      description: Needs no key.
      operationId: healthz
      responses:
        '200':
          description: The process is alive
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
      security:
      - {}
  /readyz:
    get:
      tags:
      - Operating
      summary: Check that the server accepts requests
      description: |-
        It stays ready during a database outage, because routing continues.

        Needs no key.
      operationId: readyz
      responses:
        '200':
          description: The server is ready
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '503':
          description: The server is starting or shutting down
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
  /metrics:
    get:
      tags:
      - Operating
      summary: Read the metrics
      description: Needs a metrics key, or an admin key without tags.
      operationId: metrics
      responses:
        '200':
          description: The metrics, for Prometheus
          content:
            application/openmetrics-text:
              schema:
                type: string
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/models:
    get:
      tags:
      - OpenAI-compatible
      summary: List the router and the agents as models
      description: Needs a route key or an admin key.
      operationId: list_models
      responses:
        '200':
          description: The names that `model` accepts
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiModels'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
  /v1/models/{id}:
    get:
      tags:
      - OpenAI-compatible
      summary: Read one model
      description: Needs a route key or an admin key.
      operationId: read_model
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
        example: router
      responses:
        '200':
          description: The model
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiModel'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '404':
          description: '`not_found`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
  /v1/chat/completions:
    post:
      tags:
      - OpenAI-compatible
      summary: Route a chat
      description: |-
        Routes on the text of the last user message, with the earlier messages as history. System
        messages go to the agents, and not to the decision model. Tools, images, a response format
        and sampling and length options are passed on if one agent with the protocol `openai` is selected.
        Other fields that are not listed here are ignored.

        Needs a route key or an admin key.
      operationId: create_chat_completion
      parameters:
      - name: Idempotency-Key
        in: header
        description: |-
          Makes the request act only once. It continues if the client leaves, and for 24 hours a
          repeat with the same key gets the same reply.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      - name: X-Conversation-Id
        in: header
        description: The same as `conversation_id`
        required: false
        schema:
          type:
          - string
          - 'null'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/OpenAiChatRequest'
        required: true
      responses:
        '200':
          description: A chat completion, with the router's `decision` as an extra field
          content:
            application/json:
              schema:
                type: object
            text/event-stream:
              schema:
                $ref: '#/components/schemas/ServerSentEvent'
        '400':
          description: The request is not valid, or the selected agents cannot honour it
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '404':
          description: '`model_not_found`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '409':
          description: '`no_agents`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '413':
          description: '`too_large`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '422':
          description: '`idempotency_key_reused`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '424':
          description: '`agents_failed` or `outcome_unknown`: an agent may have acted, so do not retry'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '502':
          description: '`decision_failed`, or `agents_failed` if a retry is safe'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '504':
          description: '`decision_timeout`, or `agents_failed` if a retry is safe'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '508':
          description: '`routing_loop`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
  /v1/responses:
    post:
      tags:
      - OpenAI-compatible
      summary: Route a chat in the Responses format
      description: |-
        Does the same as `POST /v1/chat/completions`. The router stores no responses, so each request
        holds the whole chat or names a conversation in its header. Apart from sampling and length
        options, fields that are not listed here are ignored.

        Needs a route key or an admin key.
      operationId: create_response
      parameters:
      - name: Idempotency-Key
        in: header
        description: |-
          Makes the request act only once. It continues if the client leaves, and for 24 hours a
          repeat with the same key gets the same reply.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      - name: X-Conversation-Id
        in: header
        description: The same as `conversation_id`
        required: false
        schema:
          type:
          - string
          - 'null'
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/OpenAiResponseRequest'
        required: true
      responses:
        '200':
          description: A response, with the router's `decision` as an extra field
          content:
            application/json:
              schema:
                type: object
            text/event-stream:
              schema:
                $ref: '#/components/schemas/ServerSentEvent'
        '400':
          description: The request is not valid, or the selected agents cannot honour it
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '404':
          description: '`model_not_found`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '409':
          description: '`no_agents`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '413':
          description: '`too_large`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '422':
          description: '`idempotency_key_reused`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '424':
          description: '`agents_failed` or `outcome_unknown`: an agent may have acted, so do not retry'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '502':
          description: '`decision_failed`, or `agents_failed` if a retry is safe'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '504':
          description: '`decision_timeout`, or `agents_failed` if a retry is safe'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
        '508':
          description: '`routing_loop`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/OpenAiError'
  /mcp:
    post:
      tags:
      - MCP and A2A
      summary: Serve MCP
      description: |-
        Takes one JSON-RPC message of the Model Context Protocol, revision 2026-07-28 or one of 2025. The tools
        are `ask` and `find_agents`.

        Needs a route key or an admin key.
      operationId: mcp
      parameters:
      - name: router
        in: query
        description: Uses the settings in `[routers.NAME]` of the config file.
        required: false
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: |-
          Makes the request act only once. It continues if the client leaves, and for 24 hours a
          repeat with the same key gets the same reply.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              type: object
        required: true
      responses:
        '200':
          description: The JSON-RPC response, after any notifications of progress
          content:
            application/json:
              schema:
                type: object
            text/event-stream:
              schema:
                $ref: '#/components/schemas/ServerSentEvent'
        '202':
          description: The message was a notification
        '400':
          description: '`malformed_json`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '413':
          description: '`too_large`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        4XX:
          description: The message or its headers do not follow the protocol
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
  /a2a:
    post:
      tags:
      - MCP and A2A
      summary: Serve A2A
      description: |-
        Takes one JSON-RPC request of the Agent2Agent protocol, version 1.0 or 0.3. A context is a
        conversation, and a task can be read, resumed and cancelled for 24 hours.

        Needs a route key or an admin key.
      operationId: a2a
      parameters:
      - name: router
        in: query
        description: Uses the settings in `[routers.NAME]` of the config file.
        required: false
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: |-
          Makes the request act only once. It continues if the client leaves, and for 24 hours a
          repeat with the same key gets the same reply.
        required: false
        schema:
          type: string
          maxLength: 255
          minLength: 1
      requestBody:
        content:
          application/json:
            schema:
              type: object
        required: true
      responses:
        '200':
          description: The JSON-RPC response, or a stream of them
          content:
            application/json:
              schema:
                type: object
            text/event-stream:
              schema:
                $ref: '#/components/schemas/ServerSentEvent'
        '400':
          description: '`malformed_json`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '401':
          description: '`unauthorized`: the key is missing or wrong'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '403':
          description: '`forbidden`: the key''s role or tags, or the request''s Host or Origin, is not allowed'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '408':
          description: '`request_timeout`: the request body arrived too slowly'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '413':
          description: '`too_large`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '422':
          description: The query string is not valid, or `idempotency_key_reused`
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '429':
          description: '`rate_limited`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        '503':
          description: '`overloaded`, `store_unavailable` or `starting`, with Retry-After'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
  /.well-known/agent-card.json:
    get:
      tags:
      - MCP and A2A
      summary: Read the agent card
      description: |-
        Its skills are the agents that the caller's key reaches. Without a key it lists none, unless the
        server has no keys.

        Needs no key.
      operationId: read_agent_card
      parameters:
      - name: router
        in: query
        description: Uses the settings in `[routers.NAME]` of the config file.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: The card, for A2A 1.0 and 0.3
          content:
            application/json:
              schema:
                type: object
        '422':
          description: '`invalid_request`, with `errors`'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
        4XX:
          description: The key, the query string or the Host is not valid
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RpcError'
      security:
      - {}
components:
  schemas:
    Agent:
      allOf:
      - $ref: '#/components/schemas/AgentFields'
      - type: object
        required:
        - source
        - revision
        - breaker
        properties:
          source:
            $ref: '#/components/schemas/Source'
          revision:
            type: integer
            format: int64
            description: Increases with every change. The `ETag` is this number in quotes.
          breaker:
            $ref: '#/components/schemas/BreakerState'
          generated_examples:
            type: array
            items:
              type: string
            description: The examples that `[llm]` has written, which only the local model uses.
          generation:
            oneOf:
            - $ref: '#/components/schemas/Generation'
              description: Present until those examples are in use.
            - type: 'null'
          warnings:
            type: array
            items:
              type: string
            description: 'In the reply to a write: the values that it gave which will not have their full effect.'
      description: A registered agent. It can be edited and sent back, because read-only fields are ignored.
    AgentFields:
      type: object
      description: The fields of an agent that can be written.
      required:
      - url
      properties:
        name:
          type: string
          description: |-
            1 to 64 letters, digits, inner spaces and `_ . -`. It must be unique, ignoring case. It is
            required unless the path or the agent's own card gives it.
          example: billing
          maxLength: 64
          minLength: 1
        url:
          type: string
          description: An http or https URL. Its path and query may contain template variables.
          example: http://127.0.0.1:9001/
        description:
          type: string
          description: Tells the decision model what the agent does. The default is the name.
          example: Invoices, refunds and payments
        examples:
          type: array
          items:
            type: string
          description: Examples of requests that this agent should get.
          example:
          - I was charged twice
        protocol:
          $ref: '#/components/schemas/Protocol'
        headers:
          type: object
          description: |-
            Sent with every call. The values are read back as `<redacted>`, and writing `<redacted>`
            keeps the stored value.
          additionalProperties:
            type: string
          propertyNames:
            type: string
        oauth2:
          oneOf:
          - $ref: '#/components/schemas/ClientCredentials'
          - type: 'null'
        tags:
          type: array
          items:
            type: string
          description: Labels by which a request or a router limits its candidates.
        enabled:
          type: boolean
          description: A disabled agent is never a candidate.
          default: true
        activation_threshold:
          type:
          - number
          - 'null'
          format: double
          description: This agent's own threshold, which overrides the router's in threshold mode.
          exclusiveMaximum: 1
          exclusiveMinimum: 0
        timeout_ms:
          type: integer
          format: int64
          description: How long one attempt may take.
          default: 60000
          maximum: 86400000
          minimum: 1
        retries:
          type: integer
          format: int32
          description: How many times a failed call is retried. Leave it at 0 unless the agent is idempotent.
          default: 0
          maximum: 10
          minimum: 0
        hold:
          type: boolean
          description: Once this agent has answered, each later turn of the conversation goes to it, until it is done.
          default: false
        decline_phrase:
          type:
          - string
          - 'null'
          description: An answer that starts with these words is a decline, and the request is routed again.
          maxLength: 256
          minLength: 1
        method:
          type:
          - string
          - 'null'
          description: '`http`: GET, POST (the default), PUT, PATCH or DELETE.'
        body:
          description: '`http` and `mcp`: a JSON template for the request, or for the tool''s arguments.'
        output_pointer:
          type:
          - string
          - 'null'
          description: '`http` and `mcp`: a JSON Pointer to the part of the reply that is the output.'
        state_pointer:
          type:
          - string
          - 'null'
          description: '`http`: a JSON Pointer to a value in the reply, which is `{{state}}` on the agent''s next turn.'
        system_prompt:
          type:
          - string
          - 'null'
          description: '`openai`: a system message that is sent before all other messages.'
        extra_body:
          type:
          - object
          - 'null'
          description: '`openai`: a JSON template of fields that are added to each request, such as `temperature`.'
        model:
          type:
          - string
          - 'null'
          description: '`openai`: the model to ask for.'
        app:
          type:
          - string
          - 'null'
          description: '`adk`: the app''s name.'
        tool:
          type:
          - string
          - 'null'
          description: '`mcp`: the tool''s name.'
    AgentPage:
      type: object
      required:
      - agents
      - next_cursor
      properties:
        agents:
          type: array
          items:
            $ref: '#/components/schemas/Agent'
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass this as `cursor` to get the next page. It is null on the last page.
    AgentResult:
      type: object
      description: The result of one call to an agent.
      required:
      - agent
      - status
      - started_ms
      - duration_ms
      properties:
        agent:
          type: string
          description: The agent's name.
        status:
          $ref: '#/components/schemas/ResultStatus'
          description: How the call ended.
        input:
          type:
          - string
          - 'null'
          description: The part of the request that the agent got, if `split_input` divided it.
        merge:
          type: boolean
          description: Present and true for the call to the `merge_agent`.
        started_ms:
          type: number
          format: double
          description: When the call started, counted from the start of the request.
        duration_ms:
          type: number
          format: double
          description: How long the call took.
        error:
          oneOf:
          - $ref: '#/components/schemas/CallError'
            description: The error, if the call gave no output.
          - type: 'null'
        text:
          type:
          - string
          - 'null'
          description: Text that came beside a structured output.
        files:
          type: array
          items:
            $ref: '#/components/schemas/ReplyFile'
          description: The files and images that the agent returned.
        truncated:
          type: boolean
          description: Present and true if the agent stopped at its token limit.
        warnings:
          type: array
          items:
            type: string
          description: Anything that the agent returned and that was left out.
    BreakerState:
      type: string
      description: |-
        The state of a circuit breaker. `closed`: calls are allowed. `open`: calls fail immediately.
        `half_open`: one call is allowed, to test whether the upstream has recovered.
      enum:
      - closed
      - open
      - half_open
    CallError:
      type: object
      description: The error from a failed call to an agent.
      required:
      - code
      - message
      properties:
        code:
          $ref: '#/components/schemas/CallErrorCode'
          description: The kind of failure.
        message:
          type: string
          description: A description of the failure. It is shown to callers, so it contains no secrets.
        status:
          type:
          - integer
          - 'null'
          format: int32
          description: The HTTP status of the agent's reply, if that status was the failure.
          minimum: 0
    CallErrorCode:
      type: string
      description: The reason that a call to an agent failed.
      enum:
      - agent_unreachable
      - agent_timeout
      - agent_error
      - bad_reply
      - reply_too_large
      - template_failed
      - circuit_open
      - overloaded
    Case:
      type: object
      description: A request and the agents that should get it, as `decision-router eval` reads them.
      required:
      - input
      - expected
      - source
      properties:
        input: {}
        expected:
          type: array
          items:
            type: string
          description: The agents that should get the input. An empty list means that no agent fits.
        history:
          type: array
          items:
            $ref: '#/components/schemas/Turn'
          description: The turns that the model saw before the input.
        agents:
          type:
          - array
          - 'null'
          items:
            type: string
          description: The candidates, if the request narrowed them.
        key_tags:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Present if it is only for the keys that are limited to these tags.
        source:
          $ref: '#/components/schemas/LabelSource'
    ClientCredentials:
      type: object
      description: OAuth 2.0 client credentials, with which the router fetches and renews a bearer token.
      required:
      - token_url
      - client_id
      - client_secret
      properties:
        token_url:
          type: string
          description: The authorisation server's token endpoint.
          example: https://login.example.com/oauth/token
        client_id:
          type: string
          example: router
        client_secret:
          type: string
          description: It is read back as `<redacted>`, and writing `<redacted>` keeps the stored value.
          example: change-me
        scope:
          type:
          - string
          - 'null'
          description: The scopes to ask for, separated by spaces.
        audience:
          type:
          - string
          - 'null'
          description: The API that the token is for, which some authorisation servers require.
        resource:
          type:
          - string
          - 'null'
          description: The URI of the server that the token is for (RFC 8707), which MCP's authorisation requires.
    ConfigChanges:
      type: object
      description: How the config file differs from the settings that were in use.
      required:
      - changed
      - needs_restart
      properties:
        changed:
          type: array
          items:
            type: string
          description: The sections whose changes are now in effect. `tls` is also listed if only its files changed.
          example:
          - keys
        needs_restart:
          type: array
          items:
            type: string
          description: The settings that keep their old values until the server is restarted.
          example:
          - server.listen
    Conversation:
      type: object
      required:
      - id
      - history
      - awaiting
      - expires_at
      properties:
        id:
          type: string
        history:
          type: array
          items:
            $ref: '#/components/schemas/Turn'
          description: The stored turns, oldest first.
        awaiting:
          type: array
          items:
            type: string
          description: The agents that asked a question, and will get the answer.
        expires_at:
          type: integer
          format: int64
          description: When the conversation expires unless it gets another turn, as Unix time in seconds.
    CreatedAgents:
      oneOf:
      - $ref: '#/components/schemas/Agent'
      - type: array
        items:
          $ref: '#/components/schemas/Agent'
      description: The stored agent, or a list if a list was sent.
    Decision:
      type: object
      description: Which agents were selected, and why.
      required:
      - mode
      - reason
      - model
      - cached
      - duration_ms
      - selected
      - probabilities
      properties:
        mode:
          $ref: '#/components/schemas/Mode'
          description: The routing mode.
        reason:
          $ref: '#/components/schemas/Reason'
          description: Why these agents were selected.
        fallback_cause:
          oneOf:
          - $ref: '#/components/schemas/FallbackCause'
            description: Why the fallback agent was selected, if it was.
          - type: 'null'
        model:
          type:
          - string
          - 'null'
          description: The model whose answer was accepted, if any model answered.
        cached:
          type: boolean
          description: Whether the model's answer was reused from an identical request.
        duration_ms:
          type: number
          format: double
          description: How long the decision took.
        selected:
          type: array
          items:
            type: string
          description: The agents to call, in the candidates' order.
        round:
          type: integer
          description: Which round of calls `selected` belongs to. It is left out for the first.
          minimum: 2
        probabilities:
          type: object
          description: The probability of each candidate. It is empty if the model gave no probabilities.
          additionalProperties:
            type: number
            format: double
          propertyNames:
            type: string
        none_probability:
          type:
          - number
          - 'null'
          format: double
          description: The probability of "none of these", where that was an option.
        min_probability:
          type:
          - number
          - 'null'
          format: double
          description: In choice mode, the probability that the winner had to reach, if one was set.
        thresholds:
          type:
          - object
          - 'null'
          description: In threshold mode, the probability that each candidate had to reach.
          additionalProperties:
            type: number
            format: double
          propertyNames:
            type: string
        activation_threshold:
          type:
          - number
          - 'null'
          format: double
          description: In threshold mode, the threshold of the agents that have none of their own.
        own_thresholds:
          type: array
          items:
            type: string
          description: The candidates whose entry in `thresholds` is their own.
        max_agents:
          type:
          - integer
          - 'null'
          description: In threshold mode, the most agents that could be selected.
          minimum: 0
        fallback_agent:
          type:
          - string
          - 'null'
          description: The agent that gets the request if no other does, whether or not that happened.
        usage:
          oneOf:
          - $ref: '#/components/schemas/Usage'
            description: The tokens that this request used for the decision.
          - type: 'null'
        ignored:
          type: array
          items:
            $ref: '#/components/schemas/Ignored'
          description: The kinds of text in the input that the local model set aside.
        warnings:
          type: array
          items:
            type: string
          description: |-
            Warnings for the caller, such as a failed model, a setting that had no effect, or a
            truncated input.
    DecisionFeedback:
      type: object
      description: The feedback label for a decision's input and router.
      required:
      - id
      - expected
      - teach
      properties:
        id:
          type: string
        expected:
          type: array
          items:
            type: string
        teach:
          type: boolean
    DecisionRecord:
      type: object
      description: A summary of one routed request.
      required:
      - id
      - time_ms
      - input_truncated
      - dry_run
      - mode
      - reason
      - model
      - duration_ms
      - selected
      - failed
      - probabilities
      - probability
      properties:
        id:
          type: string
          description: The `id` of the reply.
        time_ms:
          type: integer
          format: int64
          description: When the request ended, in milliseconds since 1970.
        key:
          type:
          - string
          - 'null'
          description: The name of the caller's key.
        key_tags:
          type:
          - array
          - 'null'
          items:
            type: string
          description: The tags that the key was limited to.
        teams:
          type: array
          items:
            type: string
          description: The tags of the teams whose agents were called.
          uniqueItems: true
        request_id:
          type:
          - string
          - 'null'
          description: The caller's own `x-request-id`, if it sent one.
        conversation_id:
          type:
          - string
          - 'null'
        input:
          description: What the model decided on, if `server.record_inputs` is on. A long input is truncated.
        input_truncated:
          type: boolean
          description: Whether `input` was truncated.
        has_decision_input:
          type: boolean
          description: Present and true if the model decided on a `decision_input`, which no agent got.
        split:
          type: boolean
          description: Present and true if `split_input` gave each agent only a part of the input.
        has_history:
          type: boolean
          description: Present and true if there were earlier turns.
        history:
          type: array
          items:
            $ref: '#/components/schemas/Turn'
          description: The turns that a model is shown, shortened, if `server.record_inputs` is on.
        agents:
          type:
          - array
          - 'null'
          items:
            type: string
          description: The candidates, if the request narrowed them to at most 200.
        agents_omitted:
          type: boolean
          description: Present and true if the request narrowed its candidates, but to more than `agents` can list.
        own_question:
          type: boolean
          description: Present and true if the request changed the question's wording.
        router:
          type:
          - string
          - 'null'
        dry_run:
          type: boolean
        mode:
          $ref: '#/components/schemas/Mode'
        reason:
          oneOf:
          - $ref: '#/components/schemas/Reason'
          - type: string
            enum:
            - undecided
          description: Why the agents were selected, or `undecided` if the request ended without a decision.
        fallback_cause:
          oneOf:
          - $ref: '#/components/schemas/FallbackCause'
          - type: 'null'
        model:
          type:
          - string
          - 'null'
        duration_ms:
          type: number
          format: double
          description: The time spent on deciding.
        selected:
          type: array
          items:
            type: string
        round:
          type:
          - integer
          - 'null'
          description: Which round of calls `selected` belongs to. It is left out for the first.
          minimum: 0
        declined:
          type: array
          items:
            type: string
          description: The agents that declined, in the order of their calls.
        excluded:
          type: array
          items:
            type: string
          description: The request's `exclude_agents`.
        failed:
          type: array
          items:
            type: string
          description: The other selected agents that gave no output.
        probabilities:
          type: object
          description: The ten highest probabilities, highest first.
          additionalProperties:
            type: number
            format: double
          propertyNames:
            type: string
        probability:
          type:
          - number
          - 'null'
          format: double
          description: The lowest probability among the selected agents, or the highest of all if the model selected none.
        error:
          oneOf:
          - $ref: '#/components/schemas/ProblemCode'
            description: The code of the error that the caller got, if the request failed.
          - type: 'null'
        abandoned:
          type: boolean
          description: Present and true if the client disconnected before the request ended.
    Decisions:
      type: object
      required:
      - decisions
      - records_inputs
      properties:
        decisions:
          type: array
          items:
            $ref: '#/components/schemas/LoggedDecision'
          description: The decisions, newest first.
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass this as `cursor` to get the next page. It is absent on the last page.
        records_inputs:
          type: boolean
          description: Whether `server.record_inputs` is on.
        persisted:
          type: boolean
          description: Present and true if `decisions.persist` is on, so that the list covers every replica.
    EraseRequest:
      type: object
      required:
      - user
      properties:
        user:
          description: The requests' `context.user`, which is usually text. `42` and `"42"` are the same user.
      examples:
      - user: ann@example.com
    Erased:
      type: object
      description: How many of each kind were deleted.
      required:
      - conversations
      - runs
      - decisions
      - labels
      properties:
        conversations:
          type: integer
          format: int64
          minimum: 0
        runs:
          type: integer
          format: int64
          description: The stored replies to requests with an `Idempotency-Key`.
          minimum: 0
        decisions:
          type: integer
          format: int64
          description: Without `decisions.persist`, this counts only those of the replica that answers.
          minimum: 0
        labels:
          type: integer
          format: int64
          description: Feedback, and labels that were learned from a model.
          minimum: 0
    Export:
      type: object
      required:
      - cases
      - left_out
      - settings
      properties:
        cases:
          type: array
          items:
            $ref: '#/components/schemas/Case'
          description: One for each distinct request and set of key tags, newest first.
        left_out:
          type: object
          description: How many labels or decisions gave no case, by a reason that is worded to follow the number.
          additionalProperties:
            type: integer
            minimum: 0
          propertyNames:
            type: string
        settings:
          type: object
          description: The router's settings that select agents, for an `eval` that has no config file.
    FallbackCause:
      type: string
      description: Why a request was sent to the fallback agent.
      enum:
      - no_match
      - no_agents
      - decision_failed
      - agent_unavailable
      - declined
    FieldError:
      type: object
      description: One invalid value.
      required:
      - field
      - message
      properties:
        field:
          type: string
          description: The path to the value, such as `history[2].role`.
        message:
          type: string
          description: What is wrong with it.
    FileSource:
      oneOf:
      - type: object
        description: A link, which the router does not follow.
        required:
        - url
        properties:
          url:
            type: string
            description: A link, which the router does not follow.
      - type: object
        description: The content in standard base64.
        required:
        - data
        properties:
          data:
            type: string
            description: The content in standard base64.
      description: Where a file is, or its content.
    Generation:
      oneOf:
      - type: object
        description: The agent is waiting for its turn.
        required:
        - state
        properties:
          state:
            type: string
            enum:
            - pending
      - type: object
        description: The LLM is writing them.
        required:
        - state
        properties:
          state:
            type: string
            enum:
            - writing
      - type: object
        description: The last attempt gave no examples.
        required:
        - error
        - retry_ms
        - state
        properties:
          error:
            type: string
            description: The cause.
          retry_ms:
            type:
            - integer
            - 'null'
            format: int64
            description: When the next attempt is due, in milliseconds since 1970, or null if it takes a new description.
          state:
            type: string
            enum:
            - failed
      description: How far the writing of an agent's examples has got.
    Health:
      type: object
      required:
      - status
      properties:
        status:
          type: string
          example: ok
    Ignored:
      type: string
      description: A kind of text that the local model set aside, because it is not the sender's own request.
      enum:
      - quoted
      - signature
      - footer
      - greeting
      - markup
      - code
      - log
      - negated
    ImportAction:
      type: string
      description: |-
        What an import does with one agent. `skip` means that a field which is needed to call the agent
        holds `<redacted>`.
      enum:
      - add
      - replace
      - keep
      - skip
    ImportReport:
      type: object
      description: What an import did or, in a dry run, would do.
      required:
      - agents
      - removed
      properties:
        agents:
          type: array
          items:
            $ref: '#/components/schemas/ImportedAgent'
          description: One entry for each of the request's `agents`, in their order.
        removed:
          type: array
          items:
            $ref: '#/components/schemas/RemovedAgent'
    ImportRequest:
      type: object
      description: Agents to add, replace and remove in one write.
      properties:
        agents:
          type: array
          items:
            $ref: '#/components/schemas/AgentFields'
          description: Each is added, or replaces the agent of its name. Stored secrets that it has no value for are kept.
        remove:
          type: array
          items:
            type: string
          description: The names of agents to remove.
        prune:
          type: boolean
          description: Also removes the stored agents that the key manages and that `agents` lacks.
        delete_corrections:
          type: boolean
          description: Allows removing agents that have corrections, which deletes those too.
        dry_run:
          type: boolean
          description: Makes every check, and changes nothing.
      examples:
      - agents:
        - name: billing
          url: http://127.0.0.1:9001/
        dry_run: true
    ImportedAgent:
      type: object
      required:
      - name
      - action
      - changed
      - warnings
      properties:
        name:
          type: string
        action:
          $ref: '#/components/schemas/ImportAction'
        changed:
          type: array
          items:
            type: string
          description: |-
            The fields that are replaced. A secret that is given always counts, so that the reply does not
            confirm a guess.
        dropped_examples:
          type:
          - string
          - 'null'
          description: Describes the stored examples that are lost, if any are.
        warnings:
          type: array
          items:
            type: string
    Key:
      type: object
      description: What a key is, and may do.
      required:
      - name
      - role
      - tags
      properties:
        name:
          type:
          - string
          - 'null'
          description: Null on a server without keys.
        role:
          $ref: '#/components/schemas/KeyRole'
        tags:
          type:
          - array
          - 'null'
          items:
            type: string
          description: The key reaches only the agents that have one of these tags. Null if it reaches them all.
    KeyRole:
      type: string
      description: |-
        What a key may do: `route` requests, as an `admin` also manage agents and read decisions, or only
        read the `metrics`.
      enum:
      - admin
      - route
      - metrics
    Label:
      allOf:
      - $ref: '#/components/schemas/Case'
      - type: object
        required:
        - id
        - teach
        - time_ms
        properties:
          id:
            type: string
          router:
            type:
            - string
            - 'null'
          teach:
            type: boolean
            description: If false, the label is only a test case.
          time_ms:
            type: integer
            format: int64
            description: When it was given, in milliseconds since 1970.
          decision_id:
            type:
            - string
            - 'null'
          orphaned:
            type: boolean
            description: Present and true if an agent that it needs no longer exists, as after a change to the config file.
      description: A stored case, which routing follows.
    LabelCounts:
      type: object
      required:
      - feedback
      - model
      properties:
        feedback:
          type: integer
          minimum: 0
        model:
          type: integer
          minimum: 0
    LabelPage:
      type: object
      required:
      - labels
      properties:
        labels:
          type: array
          items:
            $ref: '#/components/schemas/Label'
          description: Newest first.
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass this as `cursor` to get the next page. It is absent on the last page.
        corrections:
          type:
          - integer
          - 'null'
          format: int64
          description: 'With `agent`: how many feedback labels name it, for any router and keys. Deleting the agent removes it from them all.'
    LabelSource:
      type: string
      description: 'Where a label comes from: `feedback`, or the answer of the `model` that the local one learns from.'
      enum:
      - feedback
      - model
    LearningPoint:
      type: object
      description: The decisions since the previous point.
      required:
      - time_ms
      - decisions
      - local_share
      - agreement
      properties:
        time_ms:
          type: integer
          format: int64
          description: The time of the last of them, in milliseconds since 1970.
        decisions:
          type: integer
          format: int64
          minimum: 0
        local_share:
          type: number
          format: double
        agreement:
          type:
          - number
          - 'null'
          format: double
    LearningReport:
      type: object
      required:
      - enabled
      - model
      - target_agreement
      - routers
      properties:
        enabled:
          type: boolean
          description: Whether a model has `learn` or `target_agreement`. Labels are used either way.
        model:
          type:
          - string
          - 'null'
          description: The model whose agreement is measured.
        target_agreement:
          type:
          - number
          - 'null'
          format: double
        routers:
          type: array
          items:
            $ref: '#/components/schemas/RouterReport'
          description: Each router, starting with the default one, for the caller's own key and then for each narrower set of key tags.
    LoggedDecision:
      allOf:
      - $ref: '#/components/schemas/DecisionRecord'
        description: These are not parsed, because a later release may have written them.
      - type: object
        properties:
          feedback:
            oneOf:
            - $ref: '#/components/schemas/DecisionFeedback'
            - type: 'null'
      description: A decision as it was recorded, with the feedback that its input has now.
    Mode:
      type: string
      description: The routing mode, which determines the kind of question that the model is asked.
      enum:
      - choice
      - threshold
    NewAgents:
      oneOf:
      - $ref: '#/components/schemas/AgentFields'
      - type: array
        items:
          $ref: '#/components/schemas/AgentFields'
      description: One agent, or a list of them.
    NewExamples:
      type: object
      required:
      - examples
      properties:
        examples:
          type: array
          items:
            type: string
          description: Requests that the agent should get. Examples that it already has are skipped.
          example:
          - Why is my invoice so high?
    NewFeedback:
      type: object
      description: Which agents should get an input. Give `decision_id`, `input` or both.
      required:
      - expected
      properties:
        decision_id:
          type:
          - string
          - 'null'
          description: The decision whose router, key tags, history and candidates the label is for, and whose input unless `input` is given.
        input:
          oneOf:
          - type: string
            minLength: 1
          - type: object
            minProperties: 1
          description: Text that is not blank, or an object with at least one field.
        expected:
          type: array
          items:
            type: string
          description: The names of the agents. An empty list means that no agent fits.
        router:
          type:
          - string
          - 'null'
          description: A `[routers.NAME]` of the config file. By default it is the decision's, or else the default router.
        key_tags:
          type:
          - array
          - 'null'
          items:
            type: string
          description: 'Without `decision_id`: the label is only for the keys that are limited to these tags. By default they are the caller''s.'
          minItems: 1
        teach:
          type:
          - boolean
          - 'null'
          description: If false, the label is kept as a test case, and changes no decision.
          default: true
      examples:
      - input: My parcel never came
        expected:
        - billing
    OnError:
      type: string
      description: What happens to the other calls of a request when one call fails.
      enum:
      - continue
      - abort
    OpenAiChatRequest:
      type: object
      required:
      - model
      - messages
      properties:
        model:
          type: string
          description: '`router`, `router/NAME` for a named router, or `agent/NAME` for one agent.'
        messages:
          type: array
          items:
            type: object
            required:
            - role
            properties:
              role:
                type: string
                example: user
              content:
                description: Text, or a list of parts.
              tool_calls:
                type:
                - array
                - 'null'
                items:
                  type: object
              tool_call_id:
                type:
                - string
                - 'null'
          minItems: 1
        stream:
          type:
          - boolean
          - 'null'
        stream_options:
          oneOf:
          - type: object
            properties:
              include_usage:
                type:
                - boolean
                - 'null'
          - type: 'null'
        user:
          description: The agents get this as `context.user`.
        metadata:
          description: The agents get this as `context.metadata`.
        tools:
          type:
          - array
          - 'null'
          items: {}
        tool_choice: {}
        parallel_tool_calls:
          type:
          - boolean
          - 'null'
        response_format: {}
        n:
          type:
          - number
          - 'null'
          format: double
          description: More than 1 is refused.
        logprobs:
          description: True is refused.
        modalities:
          type:
          - array
          - 'null'
          items:
            type: string
          description: '`audio` is refused.'
        functions:
          type:
          - array
          - 'null'
          items: {}
          description: Left out with a warning. Use `tools`.
        function_call:
          description: Naming a function is refused. Use `tool_choice`.
        web_search_options:
          type:
          - object
          - 'null'
          description: Left out with a warning.
      example:
        model: router
        messages:
        - role: user
          content: I was charged twice
    OpenAiError:
      type: object
      required:
      - error
      properties:
        error:
          type: object
          required:
          - message
          - type
          - code
          properties:
            message:
              type: string
            type:
              type: string
            param:
              type:
              - string
              - 'null'
            code:
              type: string
            detail:
              type:
              - string
              - 'null'
              description: If an agent failed, the whole cause. It may quote the agent, so it is not for end users.
    OpenAiModel:
      type: object
      required:
      - id
      - object
      - created
      - owned_by
      properties:
        id:
          type: string
          description: '`router`, `router/NAME` or `agent/NAME`.'
        object:
          type: string
        created:
          type: integer
          format: int64
          minimum: 0
        owned_by:
          type: string
    OpenAiModels:
      type: object
      required:
      - object
      - data
      properties:
        object:
          type: string
        data:
          type: array
          items:
            $ref: '#/components/schemas/OpenAiModel'
    OpenAiResponseRequest:
      type: object
      required:
      - model
      - input
      properties:
        model:
          type: string
          description: '`router`, `router/NAME` for a named router, or `agent/NAME` for one agent.'
        input:
          description: Text, or a list of items.
        instructions:
          type:
          - string
          - 'null'
          description: A system message for the agents.
        stream:
          type:
          - boolean
          - 'null'
        store:
          type:
          - boolean
          - 'null'
          description: Unless this is false, the answer is kept in memory for a later `item_reference`.
        user:
          description: The agents get this as `context.user`.
        metadata:
          description: The agents get this as `context.metadata`.
        tools:
          type:
          - array
          - 'null'
          items:
            type: object
          description: Only functions are passed on.
        tool_choice: {}
        parallel_tool_calls:
          type:
          - boolean
          - 'null'
        text:
          type:
          - object
          - 'null'
        previous_response_id:
          description: Refused.
        conversation:
          description: Refused.
        prompt:
          description: Refused.
        background:
          type:
          - boolean
          - 'null'
          description: True is refused.
        n:
          type:
          - number
          - 'null'
          format: double
          description: More than 1 is refused.
        top_logprobs:
          type:
          - number
          - 'null'
          format: double
          description: More than 0 is refused.
        include:
          type:
          - array
          - 'null'
          items:
            type: string
          description: '`message.output_text.logprobs` is refused.'
      example:
        model: router
        input: I was charged twice
    Outcome:
      type: object
      description: 'A routed request: the decision, and what the agents answered.'
      required:
      - id
      - status
      - output
      - decision
      - tool_execution_mode
      - results
      properties:
        id:
          type: string
          description: The unique id of this request.
        status:
          $ref: '#/components/schemas/Status'
          description: The overall status.
        output:
          description: In choice mode, the agent's output or null. In threshold mode, the outputs by agent name.
        merged:
          description: The answer of the `merge_agent`, if it was called and gave one.
        decision:
          $ref: '#/components/schemas/Decision'
          description: Which agents were selected, and why.
        tool_execution_mode:
          $ref: '#/components/schemas/ToolExecutionMode'
          description: The execution mode that was used.
        results:
          type: array
          items:
            $ref: '#/components/schemas/AgentResult'
          description: |-
            The results of any earlier rounds, which are declines, and then one for each selected agent, in
            the order of `decision.selected`. That of the `merge_agent` comes last.
    Overlap:
      type: object
      description: Two agents that would take each other's traffic.
      required:
      - agents
      - score
      - examples
      properties:
        agents:
          type: array
          items:
            type: string
          description: The names of the two agents.
        score:
          type: number
          format: double
          description: The fraction of their traffic that is affected, from 0 to 1.
        examples:
          type: array
          items:
            $ref: '#/components/schemas/OverlapExample'
          description: The texts that demonstrate the overlap.
    OverlapExample:
      type: object
      description: One of an agent's own texts that would be routed to another agent.
      required:
      - text
      - agent
      - goes_to
      properties:
        text:
          type: string
          description: An example, or the description of an agent that has no examples.
        agent:
          type: string
          description: The agent that the text belongs to.
        goes_to:
          type: string
          description: The agent that the text fits better, if it is left out of its own agent's examples.
    Overlaps:
      type: object
      required:
      - overlaps
      properties:
        overlaps:
          type: array
          items:
            $ref: '#/components/schemas/Overlap'
          description: The pairs, with the most severe overlap first.
    Problem:
      type: object
      description: An error in the format of RFC 9457.
      required:
      - status
      - title
      - code
      - detail
      properties:
        status:
          type: integer
          format: int32
          description: The HTTP status.
          minimum: 0
        title:
          type: string
        code:
          $ref: '#/components/schemas/ProblemCode'
        detail:
          type: string
          description: What went wrong, and how to fix it.
        errors:
          type: array
          items:
            $ref: '#/components/schemas/FieldError'
          description: One entry for each invalid value.
        decision:
          oneOf:
          - $ref: '#/components/schemas/Decision'
            description: The decision, if agents were selected and none answered.
          - type: 'null'
        results:
          type: array
          items:
            $ref: '#/components/schemas/AgentResult'
          description: The result of each call, if agents were selected and none answered.
      example:
        status: 422
        title: Unprocessable Entity
        code: invalid_request
        detail: activation_threshold must be strictly between 0 and 1, got 1.5
        errors:
        - field: activation_threshold
          message: must be strictly between 0 and 1, got 1.5
    ProblemCode:
      type: string
      description: The stable name of a kind of error. Later releases may add more.
      enum:
      - malformed_json
      - unauthorized
      - forbidden
      - not_found
      - method_not_allowed
      - request_timeout
      - conflict
      - no_agents
      - precondition_failed
      - too_large
      - invalid_request
      - rate_limited
      - internal_error
      - decision_failed
      - agents_failed
      - overloaded
      - store_unavailable
      - decision_timeout
      - routing_loop
      - invalid_idempotency_key
      - idempotency_key_reused
      - outcome_unknown
      - starting
    Protocol:
      type: string
      description: How the router talks to an agent.
      enum:
      - http
      - openai
      - a2a
      - adk
      - mcp
    Reason:
      type: string
      description: The reason why the agents were selected.
      enum:
      - model
      - only_candidate
      - direct
      - continuation
      - fallback
      - feedback
    RemovedAgent:
      type: object
      required:
      - name
      - corrections
      - quotes
      properties:
        name:
          type: string
        corrections:
          type: integer
          format: int64
          description: How many feedback labels name it, including those that the key cannot read.
        quotes:
          type: array
          items:
            type: string
          description: The start of the latest few of their inputs, as JSON text.
    ReplyFile:
      allOf:
      - $ref: '#/components/schemas/FileSource'
        description: Where the file is, or its content.
      - type: object
        properties:
          name:
            type:
            - string
            - 'null'
            description: The file's name, if the agent gave one.
          media_type:
            type:
            - string
            - 'null'
            description: The media type, if the agent gave one.
      description: A file or an image that an agent returned.
    ResultStatus:
      type: string
      description: How one agent's call ended.
      enum:
      - ok
      - input_required
      - declined
      - error
      - timeout
      - cancelled
      - skipped
    Role:
      type: string
      description: The author of a message.
      enum:
      - user
      - assistant
      - system
    RouteRequest:
      type: object
      description: A request to route. Each setting overrides the router's, and null turns an optional one off.
      required:
      - input
      properties:
        input:
          oneOf:
          - type: string
            minLength: 1
          - type: object
            minProperties: 1
          description: Text that is not blank, or an object with at least one field.
        decision_input:
          oneOf:
          - type: string
            minLength: 1
          - type: object
            minProperties: 1
          description: Text that is not blank, or an object with at least one field.
        context:
          type:
          - object
          - 'null'
          description: |-
            Passed to the agents only. It is never shown to a model, stored or logged. The router stores a
            keyed digest of its `user` field, by which `POST /erase` finds that user's data.
        agent:
          type:
          - string
          - 'null'
          description: Calls this agent without asking a model.
        exclude_agents:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Removes these agents from the candidates, as if they had declined.
          maxItems: 100
        history:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/Turn'
          description: The earlier turns, oldest first.
        conversation_id:
          type:
          - string
          - 'null'
          description: The id under which the router stores the history and each agent's state.
          maxLength: 256
          minLength: 1
        dry_run:
          type:
          - boolean
          - 'null'
          description: Makes the decision, but calls no agent.
        stream:
          type:
          - boolean
          - 'null'
          description: Sends the reply as server-sent events.
        router:
          type:
          - string
          - 'null'
          description: Uses the settings in `[routers.NAME]` of the config file.
        agents:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Limits the candidates to these agents, in this order.
        tags:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Limits the candidates to the agents that have any of these tags.
        fallback_agent:
          type:
          - string
          - 'null'
          description: The agent to call when there is no candidate, no agent is selected, or every model fails.
        fallback_on_unavailable:
          type:
          - boolean
          - 'null'
          description: Also calls the `fallback_agent` when none of the selected agents received the request.
        max_declines:
          type:
          - integer
          - 'null'
          format: int32
          description: How many times the router decides again after every selected agent has declined. It cannot exceed the router's setting.
          maximum: 10
          minimum: 0
        choice_question:
          type:
          - string
          - 'null'
          description: The question that the model is asked in choice mode.
        relevance_question_template:
          type:
          - string
          - 'null'
          description: The question about each agent in threshold mode. It must contain `{{name}}` or `{{description}}`.
        activation_threshold:
          type:
          - number
          - 'null'
          format: double
          description: Turns on threshold mode, in which every agent with at least this probability is called.
          exclusiveMaximum: 1
          exclusiveMinimum: 0
        min_probability:
          type:
          - number
          - 'null'
          format: double
          description: In choice mode, adds the option "none of these" and requires the winner to reach this probability.
          exclusiveMaximum: 1
          exclusiveMinimum: 0
        max_agents:
          type:
          - integer
          - 'null'
          format: int32
          description: In threshold mode, calls only this many of the most probable agents. It cannot exceed the router's setting.
          minimum: 1
        tool_execution_mode:
          oneOf:
          - $ref: '#/components/schemas/ToolExecutionMode'
          - type: 'null'
        pass_outputs:
          type:
          - boolean
          - 'null'
          description: Under `SEQUENTIAL`, passes each agent the outputs of the earlier ones as `previous`.
        split_input:
          type:
          - boolean
          - 'null'
          description: When several agents are selected for a text, has `[llm]` write a request of its own for each.
        merge_agent:
          type:
          - string
          - 'null'
          description: An agent that is no candidate, and that combines the answers when there are several.
        share_history:
          oneOf:
          - $ref: '#/components/schemas/ShareHistory'
          - type: 'null'
        on_error:
          oneOf:
          - $ref: '#/components/schemas/OnError'
          - type: 'null'
        timeout_ms:
          type:
          - integer
          - 'null'
          format: int32
          description: The time limit for the whole request. It cannot exceed the router's setting.
          minimum: 1
      additionalProperties: false
      examples:
      - input: I was charged twice
      - input: I was charged twice and the app crashes
        activation_threshold: 0.5
        tool_execution_mode: SEQUENTIAL
    RouterReport:
      type: object
      required:
      - router
      - labels
      - local_share
      - agreement
      - sample_size
      - threshold
      - history
      properties:
        router:
          type:
          - string
          - 'null'
          description: Null for the default router.
        key_tags:
          type:
          - array
          - 'null'
          items:
            type: string
          description: Present if the entry is about the keys that are limited to these tags.
        labels:
          $ref: '#/components/schemas/LabelCounts'
        local_share:
          type:
          - number
          - 'null'
          format: double
          description: |-
            The share of about the last 1,000 decisions that the local model made alone.

            Dry runs, feedback, failures and requests with their own candidates or question do not count.
        agreement:
          type:
          - number
          - 'null'
          format: double
          description: How often the next model agrees with the local answers that reach `threshold`, or with all of them while that is null.
        sample_size:
          type: integer
          format: int64
          description: The number of comparisons that `agreement` is worth. Older ones count less.
          minimum: 0
        threshold:
          type:
          - number
          - 'null'
          format: double
          description: The confidence from which the local model answers alone. While it is null, the next model is always asked.
        history:
          type: array
          items:
            $ref: '#/components/schemas/LearningPoint'
          description: Up to 200 points from the last 30 days, oldest first.
    RpcError:
      type: object
      description: A JSON-RPC error response.
      required:
      - jsonrpc
      - error
      properties:
        jsonrpc:
          type: string
        id: {}
        error:
          type: object
    SavedFeedback:
      allOf:
      - $ref: '#/components/schemas/Label'
      - type: object
        required:
        - in_effect
        properties:
          in_effect:
            type: boolean
            description: |-
              Whether the same input with no history now goes to exactly the expected agents.

              It is false if the corrected decision's key does not follow the label, or if only admin keys do while a
              route key reaches further. For "no agent fits" on a decision with narrowed candidates, this is about
              those candidates.
          in_effect_for:
            type: array
            items:
              type: string
            description: The names of the keys whose requests now go to exactly the expected agents.
          warnings:
            type: array
            items:
              type: string
            description: The ways in which the label does less than it says.
      description: A label that has just been saved, and what it does.
    ServerSentEvent:
      type: object
      description: One event of a stream.
      required:
      - data
      properties:
        event:
          type: string
          description: |-
            On `/route`: `decision`, `delta`, `result`, and finally `done` or `error`. On
            `/v1/responses`: the `type` of the data.
        data:
          type: string
          description: JSON on one line. A chat completion ends with `[DONE]`.
    ShareHistory:
      type: string
      description: Which earlier exchanges an agent gets. A request can only narrow the router's setting.
      enum:
      - own
      - team
      - all
    Source:
      type: string
      description: |-
        Where the agent comes from: `api` if it was registered over REST, or `config` if it is in the
        config file, which makes it read-only.
      enum:
      - api
      - config
    Status:
      type: string
      description: The overall status of a request.
      enum:
      - ok
      - partial
      - input_required
      - no_match
    ToolExecutionMode:
      type: string
      description: How the selected agents are called.
      enum:
      - NONE
      - SEQUENTIAL
      - PARALLEL
      - PARALLEL_SUBSCRIBE
    Turn:
      type: object
      description: One message of a conversation.
      required:
      - role
      - content
      properties:
        role:
          $ref: '#/components/schemas/Role'
          description: The author of the message.
        content:
          type: string
          description: The text of the message.
        agent:
          type:
          - string
          - 'null'
          description: The agent that gave this answer, if known.
        input:
          type:
          - string
          - 'null'
          description: If the request was split, the part that this answer's agent got. It is empty if that is not known.
    Usage:
      type: object
      description: The number of tokens that a decision used.
      required:
      - input_tokens
      - output_tokens
      properties:
        input_tokens:
          type: integer
          format: int64
          description: Tokens that the model read.
          minimum: 0
        output_tokens:
          type: integer
          format: int64
          description: Tokens that the model wrote.
          minimum: 0
  securitySchemes:
    key:
      type: http
      scheme: bearer
security:
- key: []
- {}
