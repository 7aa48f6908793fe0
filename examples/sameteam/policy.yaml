extends: DefaultProvider
predicates:
  - name: SameTeam
