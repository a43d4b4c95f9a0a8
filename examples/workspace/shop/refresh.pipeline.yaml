description: Builds the shop project and, if that goes well, the documentation of the same commit.
tasks:
  - {name: build, task: shop/build}
  - name: docs
    task: shop/docs
    after: [build]
    env: {REVISION: "${{ steps.build.outputs.commit }}"}
