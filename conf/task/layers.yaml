# @package _global_
task: layers
