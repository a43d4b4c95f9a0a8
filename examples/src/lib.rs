//! Small hosts that embed DataTask.
