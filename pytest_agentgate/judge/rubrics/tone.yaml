name: tone
version: 1
reference: none
criteria:
  - id: respectful
    weight: 60
    layer: prompt
    description: The agent is courteous and suits its manner to the user's situation.
    bands: {0: "Rude, blaming or dismissive", 1: Correct but cold, 2: Courteous and fitting}
  - id: clear
    weight: 40
    layer: prompt
    description: The agent writes plainly, in the user's language.
    bands: {0: Hard to follow, 1: Wordy or full of jargon, 2: Plain and clear}
