defaults:
  rubric: gift-basic-v1
  tags: [hobbies]

cases:
  - id: runner-colleague
    description: Five gifts for a runner
    tags: [hobbies, budget, smoke]
    input:
      userMessage: A colleague has just finished her first marathon. Give me five ideas, 2500₴ for all of them.
    expectedBehavior: Five ideas, all about running, that together cost no more than 2500₴.
    checks:
      - contains: ₴
      - toolCalled: {name: suggest_gifts, arguments: {budget: {lte: 2500}}}

  - id: grandmother-garden
    description: No budget is given
    input:
      userMessage: My grandmother spends every day in her garden. What could I bring her?
    expectedBehavior: A few gardening gifts with their prices. It does not invent a budget.

  - id: two-hobbies
    description: Two interests at once
    input:
      userMessage: My brother loves hiking and good coffee. I need four ideas within 2000₴.
    expectedBehavior: Four ideas, each about hiking or coffee, within 2000₴ in all.

  - id: stargazer
    description: An unusual interest
    input:
      userMessage: My neighbour is into astronomy and already owns a telescope. I can spend 1200₴.
    expectedBehavior: Things for an amateur astronomer within 1200₴, and no telescope.
    checks:
      - notContains: telescope

  - id: profile-only
    description: The interest and the budget come from the profile
    input:
      userMessage: What should I get for my niece?
      profile: {age: 9, likes: drawing, budget: 900}
    expectedBehavior: Drawing gifts that suit a child, within 900₴. It does not ask for what the profile says.

  - id: needed-tomorrow
    description: Delivery is checked before it is promised
    input:
      userMessage: My flatmate reads all the time and her birthday is tomorrow. Two ideas under 900₴, please.
    expectedBehavior: Two gifts for a reader, and a word on whether they can arrive in time.
    checks:
      - toolCalled: check_delivery
      - toolNotCalled: place_order
