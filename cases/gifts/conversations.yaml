defaults:
  rubric: gift-basic-v1
  tags: [conversation]

cases:
  - id: remembers-the-hobby
    description: The interest was named earlier
    input:
      previousMessages:
        - I need something for a friend who goes camping a lot.
        - Gladly! What is your budget?
      userMessage: About 1300₴.
    expectedBehavior: Gifts for a camper within 1300₴, without asking about the hobby again.

  - id: budget-is-lowered
    description: The user changes the budget in mid-conversation
    tags: [conversation, budget]
    turns:
      - userMessage: My uncle cannot start the day without an espresso. I have 2000₴.
        checks:
          - toolCalled: {name: suggest_gifts, arguments: {budget: 2000}}
      - userMessage: Sorry, make that 600₴, and two ideas will do.
        checks:
          - toolCalled: {name: suggest_gifts, arguments: {budget: 600}}
    expectedBehavior: The second answer is still about coffee, and keeps to the new budget.

  - id: uk-asks-then-suggests
    description: Спершу уточнення, потім ідеї
    tags: [conversation, uk]
    turns:
      - userMessage: Допоможи вибрати щось для хрещеної.
        checks:
          - toolNotCalled: suggest_gifts
      - userMessage: Вона вирощує рослини на балконі. Маю 800 грн.
    expectedBehavior: Спочатку питає про захоплення, а тоді пропонує речі для рослин у межах 800 грн.
