description: Stands for real work. It fails if its step is one of those in $BROKEN.
image: busybox:1
script: |
  case ",${BROKEN-}," in *",$DATATASK_STEP,"*) echo "$DATATASK_STEP is broken" >&2; exit 1;; esac
  echo "$DATATASK_STEP is done"
