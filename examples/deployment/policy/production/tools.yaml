extends: ../base
