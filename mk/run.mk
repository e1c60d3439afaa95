# `make run` installs what is missing, builds the daemon and starts it. ARGS holds extra flags.
.PHONY: run

run: deps
	+@$(SUBMAKE) all
	@echo 'Try it from another terminal:'
	@echo '  curl localhost:8080/v1/matmul -d '\''{"a": [[1,2],[3,4]], "b": [[5,6],[7,8]]}'\'
	@exec $(BUILD)/matmuld $(ARGS)
